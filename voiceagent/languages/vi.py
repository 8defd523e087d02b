"""Vietnamese."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "vi",
    acknowledgements=listed(
        "vâng, dạ, ừ, ừm, ờ, à, ạ, có, đúng, đúng rồi, đúng vậy, phải, được, được rồi, rồi, hiểu rồi, tôi hiểu,"
        " tốt, cảm ơn, cám ơn"
    ),
    objections=listed("không, dạ không, khoan, đợi, chờ, dừng, đừng, thôi, sai"),
    presence_checks=listed("alô, a lô, alo, bạn còn đó không, có nghe không"),
)
