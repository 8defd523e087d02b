"""Indonesian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "id",
    acknowledgements=listed(
        "ya, iya, oke, baik, baiklah, betul, benar, tentu, mengerti, saya mengerti, paham, siap, bagus,"
        " terima kasih, makasih, lanjut"
    ),
    objections=listed("tidak, tak, nggak, enggak, gak, bukan, jangan, tunggu, sebentar, berhenti, cukup., salah."),
    presence_checks=listed("halo, masih di sana, bisa dengar saya, ada orang"),
    abbreviations_before_numbers=listed("no"),
)
