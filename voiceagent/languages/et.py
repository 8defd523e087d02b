"""Estonian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "et",
    acknowledgements=listed(
        "jah, jaa, ahaa, hästi, hea küll, olgu, okei, selge, just, täpselt, õige, muidugi, saan aru, tore, aitäh, tänan"
    ),
    objections=listed("ei, oota, oodake, oot, stopp, üks hetk, hetk, lõpeta, aitab, vale"),
    presence_checks=listed("halloo, kas kuulete, kas sa kuuled, kas olete seal"),
    dotted_ordinals=True,
)
