"""Hindi."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "hi",
    sample="आपका ऑर्डर कुछ ही मिनटों में तैयार हो जाएगा।",
    acknowledgements=listed(
        "हाँ, हां, हा, जी, हाँजी, हांजी, अच्छा, ठीक, ठीक है, सही, सही है, बिल्कुल, बिलकुल, ज़रूर, जरूर, समझ गया,"
        " समझ गई, समझा, ओके, हम्म, हूँ, हूं, बढ़िया, धन्यवाद, शुक्रिया, haan, ji, achha, accha, theek hai"
    ),
    objections=listed(
        "नहीं, नही, ऊँहूँ, ना., जी नहीं, बिल्कुल नहीं, रुको, रुकिए, रुकिये, रुकें, रुक जाओ, ठहरो, ठहरिए, बस., बस करो,"
        " एक मिनट, एक सेकंड, गलत, ग़लत, nahi, nahin, ruko"
    ),
    presence_checks=listed("हेलो, हैलो, सुन रहे हैं, आप सुन रहे हैं, क्या आप सुन रहे हैं, कोई है"),
    abbreviations=listed("डॉ, डा, प्रो, श्री, सौ, कु, पं, रु"),
)
