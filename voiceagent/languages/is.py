"""Icelandic."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "is",
    acknowledgements=listed(
        "já, jú, jæja, ókei, allt í lagi, einmitt, akkúrat, nákvæmlega, rétt, auðvitað, ég skil, gott, flott,"
        " frábært, takk, takk fyrir"
    ),
    objections=listed("nei, stopp, bíddu, augnablik, hættu, rangt"),
    presence_checks=listed("halló, ertu þarna, heyrirðu í mér"),
    dotted_ordinals=True,
)
