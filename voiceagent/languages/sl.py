"""Slovene, in which "no" is "well"."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "sl",
    acknowledgements=listed(
        "da, ja, no, dobro, v redu, prav, jasno, seveda, točno, tako je, drži, razumem, super, odlično, hvala"
    ),
    objections=listed("ne, čakaj, čakajte, počakaj, počakajte, trenutek, nehaj, dovolj., narobe"),
    presence_checks=listed("halo, ste tam, si tam, me slišite, me slišiš"),
    dotted_ordinals=True,
)
