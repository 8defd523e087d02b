"""Arabic, with the commonest words of its dialects."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "ar",
    acknowledgements=listed(
        "نعم, أجل, اجل, أيوه, ايوه, أيوة, ايوة, أيوا, إيه, ايه, آه, اه, أها, حسنا, طيب, تمام, ماشي, أوكي, اوكي,"
        " صح, صحيح, أكيد, اكيد, طبعا, بالطبع, بالضبط, مضبوط, فهمت, مفهوم, حاضر, جيد, ممتاز, شكرا"
    ),
    objections=listed(
        "لا, لأ, كلا, توقف, توقفي, قف, وقف, انتظر, انتظري, استنى, لحظة, دقيقة, مهلا, كفى, خلاص, غلط, خطأ"
    ),
    presence_checks=listed("ألو, الو, آلو, مرحبا, هل تسمعني, تسمعني, سامعني, هل أنت هناك, هل أنت معي"),
)
