"""Slovak, in which "no" is "yeah"."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "sk",
    acknowledgements=listed(
        "áno, hej, no, dobre, jasné, jasne, určite, samozrejme, rozumiem, chápem, presne, presne tak, správne,"
        " v poriadku, fajn, super, výborne, ďakujem, vďaka"
    ),
    objections=listed("nie, počkať, počkaj, počkajte, moment, stoj, prestaň, prestaňte, dosť., zle"),
    presence_checks=listed("haló, ste tam, si tam, počujete ma, počuješ ma"),
    dotted_ordinals=True,
)
