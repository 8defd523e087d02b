"""Norwegian Nynorsk."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "nn",
    acknowledgements=listed(
        "ja, jo, jau, jaha, javel, ja vel, greitt, bra, fint, akkurat, nettopp, rett, stemmer, det stemmer,"
        " sjølvsagt, eg skjønar, eg forstår, takk, tusen takk"
    ),
    objections=listed("nei, stopp, vent, ein augneblink, slutt, feil"),
    presence_checks=listed("hei, er du der, høyrer du meg"),
    dotted_ordinals=True,
)
