"""A secret in a tool's or hook's exception reaches no prompt, event, recording or log."""

from types import SimpleNamespace

import pytest

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.secret_masking import KnownSecrets
from voiceagent.testing import Call, ScriptedLLM, replay


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("cannot reach postgresql://shop:{}@db:5432/shop", "swordfish"),
        ("redis://:{}@cache/0 refused", "p@ss/w:rd"),
        ("https://{}@example.com/repo.git", "swordfish"),
        ("dial shop:{}@tcp(db:3306)/shop", "swordfish"),
        ("host=db password={} dbname=shop", "swordfish"),
        ("host=db password={} dbname=shop", "'sword fish'"),
        ("Server=db;Uid=shop;Pwd={};", "swordfish"),
        ("AccountName=shop;AccountKey={};", "c3dvcmQ+ZmlzaA=="),
        ("401 for https://example.com/v1?q=soup&api_key={}&page=2", "swordfish"),
        ("403 for https://example.com/v1?key={}", "swordfish"),
        ("sent Authorization: {}", "Basic c2hvcDpmaXNo"),
        ("rejected Bearer {}", "abc.def.ghi-jkl_mno"),
        ("{{'user': 'shop', 'client_secret': {}}}", "'sword fish'"),
        ("X-Api-Key: {}", "swordfish"),
        ("Command '['mysql', '--password', {}]' failed", "'swordfish'"),
        ("login failed: the password was {}.", "hunter2"),
        ("{} is revoked", "sk-proj-abcdefghijklmnop"),
        ("{} has expired", "eyJhbGciOiJub25lIn0.e30.c2ln"),
        ("no account for {}", "9f86d081884c7d659a2feaa0c55ad015"),
        ("invalid {}", "9f86d081884c7d659a2feaa0c55ad015"),
        ("unknown sessionId: {}", "9f86d081884c7d659a2feaa0c55ad015"),
        ("the password for customer AB12345 is wrong: password={}", "swordfish"),
        ("no order {}", "sk-proj-abcdefghijklmnop"),
        ("-----BEGIN RSA PRIVATE KEY-----{}-----END", "\nMIIB\nOgIB\n"),
    ],
)
def test_secret_is_recognised_from_text(template, value):
    assert KnownSecrets([]).mask_error_text(template.format(value)) == template.format("[hidden]")


@pytest.mark.parametrize(
    "message",
    [
        "There is no order 4417. Ask the caller to check the number.",
        "Wrong password: try again.",
        "The token has expired, and the basic subscription has none.",
        "No boarding pass: AB1234 is unknown.",
        "Order 3f2b8c1e-9a4d-4e6f-b7c0-5d1a2e3f4a5b was sent as JD014600006281230704.",
        "404 for https://example.com:8443/users/ann@example.com?page=2&max_tokens=10",
        "Authorization failed for order AB12345.",
        "The token expired for booking KA47Z9.",
        "Order 507f1f77bcf86cd799439011 has no tracking number 1z999aa10123456784abcd.",
        "No such charge: 'ch_3MtwBwLkdIwHu7ix28a3tqPa'",
        "404 for https://example.com/orders/507f1f77bcf86cd799439011?userId=64b7f0c2a1d3e4f5a6b7c8d9",
        "Write to mailto:ann@example.com by 10:30.",
    ],
)
def test_ordinary_message_is_unchanged(message):
    assert KnownSecrets([]).mask_error_text(message) == message


def get_opaque_value():
    """Return a value of no known shape, which appears in no source line."""
    return "hsif/drows"[::-1]


SETTINGS = SimpleNamespace(database={"password": get_opaque_value().upper()})


def log_in(user, password):
    raise PermissionError(f"{user} and {password} do not match")


def raise_from_parameter(conversation):
    log_in("shop", get_opaque_value())


def raise_from_environment(conversation):
    raise OSError(f"refused {get_opaque_value().title()}")


def raise_from_global(conversation):
    raise OSError(f"refused {SETTINGS.database['password']}")


def raise_from_data(conversation):
    conversation.data["accessToken"] = get_opaque_value()
    raise OSError(f"refused {get_opaque_value().replace('/', '%2F')}")


def raise_with_cause(conversation):
    try:
        log_in("shop", get_opaque_value())
    except PermissionError as error:
        error.add_note(get_opaque_value())
        raise RuntimeError("The database is down.") from error


def raise_in_group(conversation):
    raise ExceptionGroup("both failed", [OSError("down"), OSError(f"password={get_opaque_value()}")])


def raise_system_exit(conversation):
    raise SystemExit(f"cannot open mysql://shop:{get_opaque_value()}@db")


@pytest.mark.parametrize(
    "fail",
    [
        raise_from_parameter,
        raise_from_environment,
        raise_from_global,
        raise_from_data,
        raise_with_cause,
        raise_in_group,
        raise_system_exit,
    ],
)
def test_secret_in_exception_reaches_no_output(fail, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("SHOP_DB_PASS", get_opaque_value().title())

    def get_balance(conversation: Conversation) -> str:
        return fail(conversation)

    llm = ScriptedLLM(ev.ToolCall("1", "get_balance", "{}"), "Sorry.")
    call = Call(llm=llm, agent=Agent(tools=[get_balance], on_start=fail, on_end=fail), record=tmp_path)
    call.user_types("What is my balance?")
    assert [notice.source for notice in call.events(ev.Notice)] == ["on_start", "tool", "on_end"]
    outputs = repr(llm.requests) + (tmp_path / "events.jsonl").read_text() + caplog.text
    assert "fish" not in outputs.lower()
    assert f"in {fail.__name__}" in caplog.text and not any(record.exc_info for record in caplog.records)
    assert replay(tmp_path).same


WRONG_PASSWORD = "That password is wrong."


def test_message_for_llm_is_kept_beside_secret_like_names():
    def find_item() -> str:
        key, boarding_pass = "Blue Kettle", "AB1234"
        raise LookupError(f"No {key} on {boarding_pass}. {WRONG_PASSWORD}")

    call = Call(ev.ToolCall("1", "find_item", "{}"), "Sorry.", tools=[find_item])
    call.user_types("Find it.")
    assert call.events(ev.ToolEnded)[0].result == "Error: No Blue Kettle on AB1234. That password is wrong."


def test_exception_without_printable_message_fails_only_its_tool():
    class UnprintableError(Exception):
        def __str__(self):
            raise AttributeError("message")

    def find_item() -> str:
        raise UnprintableError

    call = Call(ev.ToolCall("1", "find_item", "{}"), "Sorry.", tools=[find_item])
    call.user_types("Find it.")
    assert [message.text for message in call.history][1:] == ["Error: UnprintableError", "Sorry."]
