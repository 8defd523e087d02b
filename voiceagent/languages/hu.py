"""Hungarian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "hu",
    sample="A rendelése néhány percen belül elkészül.",
    acknowledgements=listed(
        "igen, ja, jó, jól van, rendben, oké, persze, értem, világos, pontosan, így van, úgy van, igaz, hogyne,"
        " természetesen, szuper, remek, köszönöm, köszi, ühüm, aham"
    ),
    objections=listed(
        "nem, ne, dehogy, állj, álljon meg, várj, várjon, várjál, várjunk, pillanat, egy pillanat, elég., hagyd abba"
    ),
    presence_checks=listed("halló, ott van, ott van még, ott vagy, hall engem, hallasz"),
    abbreviations_before_numbers=listed("márc, ápr, máj, jún, júl, szept"),
    abbreviations=listed("kb, pl, ill, ún, id, ifj, özv, dr, vö, ld, min, max, tel"),
    dotted_ordinals=True,
)
