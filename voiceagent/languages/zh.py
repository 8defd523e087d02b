"""Chinese, that is Mandarin. It is written in Simplified characters, and understood in Traditional ones too."""

from functools import cache
from typing import Any

from voiceagent.languages.approval import Approval, any_of
from voiceagent.languages.chinese_numbers import in_digits, spelled_out
from voiceagent.languages.language import Language, listed

_NARROW_MARKS = str.maketrans(dict.fromkeys("，、；：", ", "))  # eSpeak does not pause at the wide ones


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


LANGUAGE = Language(
    "zh",
    spaced=False,
    sample="您的订单几分钟后就会准备好。",
    settings={
        "asr.model": "openai/whisper-small",
        "instructions": "你是一个语音助手。请用一两句简短的中文口语回答，不要用任何格式。",
        "apology": "抱歉，出了点问题。请再说一遍。",
        "serve.waiting_notice": "线路正忙，请稍等。",
        "idle.prompt": "请问您还在吗？",
        # A character takes about as long to say as three letters.
        "chunking.min_chars": 20,
        "chunking.first_min_chars": 4,
        "chunking.first_clause_chars": 3,
        "chunking.max_chars": 80,
    },
    voice="zh_CN-huayan-medium",  # the newer ones need a second model, and PyTorch, to read characters
    as_written=lambda text: str(_converter().convert(text)),
    as_spoken=lambda text: spelled_out(text).translate(_NARROW_MARKS),
    in_digits=in_digits,
    acknowledgements=listed(
        "對, 噢, 喔, 呃, 哈, 呀, 嗯哼, 好吧, 好嘞, 行, 可以, 没错, 沒錯, 不错, 不錯, 没问题, 沒問題, 明白,"
        " 明白了, 我明白, 我明白了, 知道了, 我知道了, 了解, 懂了, 收到, 当然, 當然, 这样啊, 這樣啊, 原来如此,"
        " 原來如此, 谢谢, 謝謝, 继续, 繼續"
    ),
    objections=listed(
        "等等, 等一下, 等一等, 等下, 稍等, 慢着, 慢著, 别说, 別說, 打住, 错了, 錯了, 够了, 夠了, 没有, 沒有"
    ),
    presence_checks=listed(
        "你好, 您好, 在吗, 你在吗, 还在吗, 你还在吗, 您还在吗, 有人吗, 听得到吗, 能听到吗, 听得见吗, 能听见吗"
    ),
    approval=Approval(
        heads=any_of(
            "好, 对, 是, 行, 嗯, 哦, 棒, 可以, 不错, 没错, 没问题, 明白, 知道, 了解, 理解, 清楚, 懂, 同意,"
            " 确实, 的确, 当然, 道理, 完美, 谢谢, 感谢, 收到, 原来如此, 这样"
        ),
        frames=any_of(
            "我, 你, 您, 那, 这, 太, 很, 真, 挺, 非常, 完全, 都, 就, 有, 说得, 说的, 听起来, 原来,"
            " 了, 的, 啊, 呀, 吧, 啦, 呢"
        ),
        spoilers="(?<!太)[好行]了|可以了|就这样|[你您]好|是我",
    ),
    signs={
        "dangling word": r"(?:[嗯呃和跟把]|那个|然后|但是|因为|所以|还有|就是|如果|或者)\W*$",
        "closing word": r"(?:[吗吧了]|谢谢)\W*$",
        "greeting": r"^\W*(?:(?:喂|[你您]好|早上好|下午好|晚上好)\W*)+$",
        "introduction": r"(?:我叫|我姓|好\W*我是)\w{1,5}\W*$",
        "request": "我想|我要|请|帮我|麻烦|能不能|可不可以",
        "amount or time": r"[\d一二两三四五六七八九十百千万](?:元|块钱?|点[半钟]|分)\W*$",
        "farewell": r"(?:谢谢[你您]?|再见|拜拜)\W*$",
        "offers help": "帮[你您]",
        "asks which": "哪|几|多少|什么时候",
        "asks for a name": "名字|贵姓|称呼|哪位",
    },
)
