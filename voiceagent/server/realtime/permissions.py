"""Decides what a Realtime client may change, from the profile and from its client secret."""

from typing import Literal

from voiceagent.errors import log
from voiceagent.profile import Serve
from voiceagent.server.realtime.client_secrets import Grant
from voiceagent.server.realtime.settings import Settings
from voiceagent.server.wire import Json

type Permission = Literal["client_instructions", "client_tools"]

_REQUIRED_PERMISSIONS: dict[str, Permission] = {
    "instructions": "client_instructions",
    "tools": "client_tools",
    "tool_choice": "client_tools",
}
_EXTENSIBLE_FIELDS = {"instructions", "tools"}  # a permitted client's are used in addition to the signed ones
_DEFAULT_VALUES: tuple[object, ...] = (None, "", [], "auto")


class Permissions:
    """One call's permissions.

    A forbidden change has no effect and is logged once. It gets no error event, because stock clients send such
    changes unprompted, and some disconnect at an error.

    Attributes:
        grant: The content of the client's secret, or None for the token's holder and for a local client.
        signed_settings: The session settings in that secret.
    """

    def __init__(self, profile: Serve, grant: Grant | None) -> None:
        self.grant = grant
        self.signed_settings = Settings().updated(grant.session if grant else {})
        self._signed_fields = Settings.model_validate(grant.session if grant else {}).model_dump(
            exclude_unset=True, exclude={"type", *_EXTENSIBLE_FIELDS}
        )
        self._profile = profile
        self._logged: set[Permission] = set()

    @property
    def may_edit_user_messages(self) -> bool:
        """Whether it may insert or delete earlier user messages, which changes what the agent's replies refer to."""
        return not self.grant or self.has_permission("client_instructions")

    def has_permission(self, permission: Permission) -> bool:
        """Return whether the client has `permission`. False in the profile overrides the secret."""
        configured: bool | None = getattr(self._profile, permission)
        if configured is False or not self.grant:
            return configured is not False
        signed: bool | None = getattr(self.grant, permission)
        return bool(configured if signed is None else signed)

    def check_permission(self, permission: Permission) -> bool:
        """Return whether the client has `permission` for a change that it has requested, and log the first denial."""
        if self.has_permission(permission):
            return True
        if permission not in self._logged:
            self._logged.add(permission)
            if getattr(self._profile, permission) is False:
                log.warning("A client's change was ignored, because serve.%s is false.", permission)
            else:
                log.warning("A client's change was ignored, because its client secret lacks %s.", permission)
        return False

    def update_settings(self, settings: Settings, changes: Json) -> Settings:
        """Return `settings` with the permitted part of a session's `changes`. Signed fields keep their values."""
        updated = settings.updated(self._filter_fields(changes))
        return updated.updated(self._signed_fields) if self._signed_fields else updated

    def filter_response_options(self, options: Json) -> Json:
        """Return the permitted part of a response's `options`, without those that would override a signed field."""
        return {name: value for name, value in self._filter_fields(options).items() if name not in self._signed_fields}

    def _filter_fields(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if self._may_set_field(name, value)}

    def _may_set_field(self, name: str, value: object) -> bool:
        if not (permission := _REQUIRED_PERMISSIONS.get(name)):
            return True
        return self.has_permission(permission) if value in _DEFAULT_VALUES else self.check_permission(permission)
