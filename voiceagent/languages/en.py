"""English. Its acknowledgements, objections and commonest abbreviations count in every language: see neutral.py."""

from voiceagent.languages.approval import Approval, any_of
from voiceagent.languages.language import Language, listed


def _ending_in(choices: str) -> str:
    return rf"(?<![\w'’-])(?:{'|'.join(choices.split())})\W*$"


_DANGLING = _ending_in(
    "a an the and but or because if unless although whether my your our their than very also"
    " i i'm i'd i'll i've we they it's that's there's"
)
_SO = r"(?<!think )(?<!hope )(?<!guess )\bso\W*$"
_PREPOSITION_OR_VERB = _ending_in("of to with without for from at in into about is are was were want need like some")
_ASKS_WHAT = r"\b(?:wh(?:at|o|om|ich|ere|en|y)|how)\b[^.?!]*\?\W*$"
# These dangle too, except in "What is it for?"
_STRANDED = rf"(?s:\A(?!.*{_ASKS_WHAT}).*{_PREPOSITION_OR_VERB})"
_ASKS_INDIRECTLY = r"(?:wondering|know|tell me|ask|check) (?:wh\w+|how)"
_GREETING = r"\b(?:hi|hello|hey|good (?:morning|afternoon|evening))(?: there)?\b"

LANGUAGE = Language(
    "en",
    sample="Your order will be ready in a few minutes.",
    approval=Approval(
        heads=any_of(
            "yes, yea, yeah, yep, yup, aye, right, alright, sure, surely, ok, okay, kay, fine, good, great, nice, cool,"
            " perfect, excellent, wonderful, lovely, brilliant, fantastic, awesome, amazing, super, superb, terrific,"
            " marvell?ous, splendid, beautiful, neat, sweet, wow, interesting, fascinating, helpful, useful, handy,"
            " clear, fair, reasonable, easy, simple, true, correct, exactly, precisely, absolutely, definitely,"
            " certainly, indeed, totally, naturally, obviously, really, of course, understand, understood, i see,"
            " i know, agree, agreed, follow, following, listening, hear you, with you, noted, got it, get it, got you,"
            " got that, gotcha, roger, copy that, sense, works, will do, can do, like a plan, like it, like that,"
            " love it, thanks, thank you, (?:thanks|thank you) (?:again|a lot), you too, very well, a lot of sense,"
            " cheers, appreciated?, go on, go ahead, carry on, keep going, you bet,"
            " no problem, no worries, no doubt, no kidding, not bad, not a problem, by all means,"
            " all (?:right|good|clear), (?:fair|good|easy) enough, [mh]+, u+[hm]+, huh, a+h+a?, o+h+"
        ),
        frames=any_of(
            "i, m, ve, you, re, that, it, this, s, is, ll, would, d, be, do, does, sounds?, seems?, looks?, makes?,"
            " so far, so, very, quite, pretty, just, most, much, a, total, complete, completely, perfectly,"
            " well, then, to me, for me, by me, for that, to hear, to know, for letting me know, thing,"
            " idea, point, plan, stuff, news, what you mean, please, of, for, like, got, will, sir, ma am"
        ),
        spoilers=(
            r"^(?:(?:so|okay|ok|oh|well|yes|yeah|right|please|thanks|thank you) )*"
            r"(?:is|does|do(?! go)|would|will(?! do)|make|be|you sure|(?:correct|clear|follow) (?:that|it|this)"
            r"|i (?:d|would) like|i m (?:good|fine|ok|okay))\b"
            r"|\bthat (?:ll|will) (?:do|be it)\b|\bthat s it\b|\b(?:yes|yeah) please(?! (?:go|carry|keep))"
        ),
    ),
    abbreviations=listed("v, viz, esp"),
    titles=listed("rev, hon, pres, gov, sen, rep, gen, col, maj, cmdr, adm, supt, det, insp"),
    abbreviations_before_numbers=listed(
        "no, nos, figs, vol, sec, para, est, c, ste, apt, rm, ver, mar, sept, mon, tue, tues, wed, thu, thur,"
        " thurs, fri, sat, sun"
    ),
    final_abbreviations=listed("st, sr, co, corp, ave, rd, ft"),
    signs={
        "filler": _ending_in(r"u+[hm]+ e+r+m* h+m+ ah+ well you\sknow i\smean let's\ssee let\sme\s(?:see|think)"),
        "dangling word": f"{_DANGLING}|{_SO}|{_STRANDED}",
        "greeting": rf"^\W*(?:{_GREETING}\W*)+$",
        "introduction": rf"(?:\bname(?: is|'s)|{_GREETING}\W+(?:\w+\W+)?(?:this is|it's|i'm))(?:\W+[\w'-]+){{1,5}}\W*$",
        "request": r"\b(?:like|want(?:ed)?|need(?:ed)?|wondering|calling|(?:can|could|would) (?:you|i)|please)\b",
        "gives an address": r"(?<!mail )\baddress(?: is|'s)\b",
        "street": r"^\W*(?:[\w']+\W+){0,2}\d|\b(?:street|road|avenue|drive|lane|boulevard)\b",
        "postcode": r"[a-z]\W+(?:(?:\d\W*){5,9}|[a-z]{1,2}\d\w? ?\d[a-z]{2}\W*)$",
        "amount or time": r"(?:[$€£]\d[\d,.]*|\b(?:dollars|euros|pounds|cents|o'clock)|\d ?[ap]\.? ?m)\W*$",
        "farewell": r"\b(?:thank you|thanks|bye|goodbye|you too|(?:good|great|nice) (?:day|one))"
        r"(?: (?:very|so) much| a lot)?\W*$",
        "invites a yes": r"\bi (?:can|could)\b.* if you\b|\bsay \W?yes\b",
        "offers help": r"\b(?:help|assist|do for) you\b|\bi help\b",
        "asks which": r"\b(?:which|when|what(?! (?:can|else|happened|do you))|how (?:many|much|long))\b",
        "stranded word": rf"\b(?:anything else|{_ASKS_INDIRECTLY})\b[^.?!]*{_PREPOSITION_OR_VERB}",
        "asks politely": r"\b(?:(?:can|[cw]ould) you (?:please )?(?:repeat|say|tell|give|spell|read)|may i have)\b",
        "asks for a postcode": r"\b(?:zip|post|postal) ?code\b",
        "asks for a name": r"\byour (?:\w+ )?name\b|\bwho\b|\bwhat name\b",
        "asks for an address": r"(?<!mail )\baddress\W*$",
    },
    spoken_digits=listed("zero, one, two, three, four, five, six, seven, eight, nine, oh, dot, double"),
    # Not inside "uh-huh" or "uh-uh", which are yes and no.
    hesitation=r"(?<![\w'’-])(?:u+h+m*|u+m+|erm?|h+m+|ah+)(?![\w'’-]|\W+(?:h?uh|hm+)\b)",
    number_words=True,
    english_grammar=True,
)
