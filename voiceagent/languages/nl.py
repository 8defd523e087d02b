"""Dutch."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "nl",
    sample="Uw bestelling is over een paar minuten klaar.",
    acknowledgements=listed(
        "ja, jaja, jazeker, oké, oke, goed, heel goed, is goed, prima, klopt, dat klopt, precies, inderdaad,"
        " juist, zeker, natuurlijk, akkoord, begrepen, ik snap het, ik begrijp het, duidelijk, mooi, top, perfect,"
        " bedankt, dank je, dank u, dank je wel, dank u wel, dankjewel, dankuwel, ga door, eh, ehm"
    ),
    objections=listed(
        "nee, neen, wacht, ho, momentje, moment, een moment, ogenblik, een ogenblik, hou op, genoeg, fout,"
        " klopt niet, dat klopt niet"
    ),
    presence_checks=listed(
        "bent u daar, bent u er nog, ben je daar, ben je er nog, hoort u mij, hoor je mij, hoor je me, is daar iemand"
    ),
    abbreviations_before_numbers=listed("blz, sept"),
    abbreviations=listed("dhr, mevr, bijv, ca, o.a"),
    number_words=True,
)
