"""Croatian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "hr",
    acknowledgements=listed(
        "da, dobro, u redu, okej, može, jasno, naravno, točno, tako je, razumijem, shvaćam, super, odlično, hvala"
    ),
    objections=listed("ne, nije, čekaj, čekajte, pričekajte, stani, stanite, trenutak, samo malo, dosta., krivo"),
    presence_checks=listed("halo, jeste li tu, jesi tu, čujete li me, čuješ li me"),
    dotted_ordinals=True,
)
