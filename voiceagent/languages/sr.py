"""Serbian, in both its scripts."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "sr",
    acknowledgements=listed(
        "да, добро, у реду, океј, важи, може, јасно, наравно, тачно, тако је, разумем, супер, одлично, хвала,"
        " аха, da, dobro, u redu, okej, važi, može, jasno, naravno, tačno, tako je, razumem, super, odlično, hvala"
    ),
    objections=listed(
        "не, није, стоп, чекај, чекајте, стани, станите, тренутак, доста., ne, nije, čekaj, čekajte, stani,"
        " stanite, trenutak, dosta."
    ),
    presence_checks=listed("хало, јесте ли ту, чујете ли ме, halo, jeste li tu, čujete li me"),
    dotted_ordinals=True,
)
