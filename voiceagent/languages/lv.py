"""Latvian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "lv",
    acknowledgements=listed("jā, labi, skaidrs, protams, tieši tā, pareizi, saprotu, sapratu, lieliski, paldies"),
    objections=listed("nē, pagaidi, pagaidiet, uzgaidiet, mirkli, pietiek, nepareizi"),
    presence_checks=listed("halo, vai dzirdat, vai jūs mani dzirdat, vai esat tur"),
    dotted_ordinals=True,
)
