"""Thai."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "th",
    spaced=False,
    acknowledgements=listed(
        "ครับ, ครับผม, คับ, ค่ะ, คะ, จ้ะ, จ้า, ใช่, ใช่แล้ว, ได้, ได้เลย, โอเค, ตกลง, อืม, อือ, อ๋อ, เออ, เข้าใจ,"
        " เข้าใจแล้ว, ถูกต้อง, ดี, ขอบคุณ"
    ),
    objections=listed("ไม่, เปล่า, หยุด, เดี๋ยว, รอก่อน, รอเดี๋ยว, รอสักครู่, แป๊บ, พอแล้ว, ผิด"),
    presence_checks=listed("ฮัลโหล, ได้ยินไหม, ยังอยู่ไหม"),
)
