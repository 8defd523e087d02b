"""Finnish, in which "no" is "well"."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "fi",
    acknowledgements=listed(
        "kyllä, joo, juu, niin, no, aivan, selvä, okei, hyvä, ymmärrän, totta, juuri niin, just, ahaa, tietysti,"
        " hienoa, kiitos"
    ),
    objections=listed("ei, odota, odottakaa, hetki, hetkinen, seis, lopeta, riittää, väärin"),
    presence_checks=listed("haloo, hei, kuuluuko, kuuletko, oletko siellä, oletko vielä siellä"),
    dotted_ordinals=True,
)
