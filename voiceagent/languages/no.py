"""Norwegian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "no",
    acknowledgements=listed(
        "ja, jo, jepp, jaha, javel, ja vel, greit, bra, fint, akkurat, nettopp, riktig, stemmer, det stemmer,"
        " selvfølgelig, skjønner, jeg skjønner, jeg forstår, supert, perfekt, takk, tusen takk"
    ),
    objections=listed("nei, stopp, vent, øyeblikk, et øyeblikk, slutt, feil"),
    presence_checks=listed("hei, er du der, er du der fortsatt, hører du meg"),
    dotted_ordinals=True,
)
