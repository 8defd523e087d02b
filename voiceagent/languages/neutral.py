"""What counts in every language, and all that counts in one with no file.

English turns up in any language's speech and text. The words of other languages are here because people speak
those without setting `language`.
"""

from voiceagent.languages.language import Language, listed

# Hums, sighs, laughter and "okay", however long they are drawn out.
ACKNOWLEDGING_SOUND = r"[mh]+|u+[hm]+|huh|a+h+a?|o+h+|m?kay|ok(?:ay)?|(?:h[ae]h?)+|ahem"

# Two-syllable sounds that mean no. A comma between the syllables makes them a hesitation, and an "h" a yes.
NEGATING_SOUND = (
    r"(?:n?u+n?h+|huh|nu)(?:-u+n?h+)+|m+(?:-m+)+|h+m+-m+|n+-n+|ah-ah|eh-eh|e-e|y-y|äh?-äh?|ı-ıh?|ы-ы|не-а|nä-ä"
    r"|(?:n?u+n?h+ u+n?h+|mm+ mm+)(?! h[um])|nuh?uh|uh[- ]oh"
)

# What Whisper, trained on subtitles, writes for a sound that it cannot make out.
STOCK_PHRASE = r"(?i)(?:thank you(?: very much)?|thanks? (?:you )?for watching|you|bye|the end)\W*"

NEUTRAL = Language(
    "",
    acknowledgements=listed(
        "yea, yeah, yes, yep, yup, right, all right, alright, sure, i see, got it, i got it, you're right,"
        " that's right, thanks, thank you, cool, nice, great, good, wow, exactly, true, go on,"
        " 嗯, 哦, 啊, 对, 好, 是, 的, はい, うん, ええ, हाँ"
    ),
    objections=listed("no, nope, nah, naw, uh-uh, stop, wait, hold on, hang on, 停, 不"),
    presence_checks=listed(
        "hello, hullo, hallo, hi, hey, hello there, hi there, hey there, excuse me, anyone, anybody,"
        " anyone there, anybody there, someone there, somebody there, anyone home, anybody home,"
        " is anyone there, is anybody there, is someone there, is somebody there, is there anyone there,"
        " is there anybody there, you there, still there, you still there, are you there, are you still there,"
        " are you here, are you still here, still with me, you still with me, are you with me,"
        " are you still with me, are you on the line, are you still on the line, are you listening,"
        " you hear me, can you hear me, can you still hear me, can you hear me now, can anyone hear me,"
        " can anybody hear me, do you hear me, did you hear me, did you hear that, did you get that,"
        " did you catch that, did i lose you, have i lost you, are we still connected, is this working,"
        " is this thing on, i'm waiting, i'm still waiting, still waiting, 喂, もしもし"
    ),
    # No entry may be a common last word of a sentence in any language, as "det", "hon", "mar" and "co" are.
    abbreviations=listed("mr, mrs, dr, prof, messrs, mme, mlle, e.g, i.e, vs, cf, approx, a.k.a, incl, excl, attn"),
    titles=listed("ms, mx, st, mt, fr, capt, lt, sgt"),
    abbreviations_before_numbers=listed(
        "nr, fig, eq, ch, chap, art, p, pp, ext, tel, ref, ca, rs, min, max, jan, feb, febr, apr, jun, jul,"
        " aug, sep, oct, okt, nov, dec, kap, str"
    ),
    final_abbreviations=listed("jr, inc, ltd, bros, dept, univ, blvd, esq, assn, kft, zrt"),
    sentence_starters=listed(
        "A, After, Also, An, And, Any, Are, As, At, Before, But, Can, Could, Did, Do, Does, For, Have, He, Her,"
        " Here, His, How, However, I, If, In, Is, It, Its, Just, Let, My, No, Now, On, Our, Please, She, Should,"
        " So, Thank, Thanks, That, The, Their, Then, There, These, They, This, Those, Was, We, What, When, Where,"
        " Which, Who, Why, Will, Would, Yes, You, Your, Das, Der, Die, Er, Es, Ich, Sie, Wir, Ein, Eine, Dann,"
        " Dort, Bitte, Ist, Stimmt, Wie, Danach, Und, Aber, Az, Ez, Egy"
    ),
    signs={
        "yes or no": r"^\W*(?:yes|yeah|yep|no|nope|sure|是|对|好|不)",
        "asks to dictate": r"\b(?:number|address|spell|e-?mail|code|date of birth)\b|号码|地址",
        "asks to tell": r"\b(?:tell me|describe|explain|why|walk me|what happened)\b|为什么|介绍|说说",
        "asks yes or no": r"^\W*(?:is|are|was|do|does|did|can|could|would|will|shall|should|have)\b|吗",
    },
)
