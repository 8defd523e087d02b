"""Sets up the export of traces, if OpenTelemetry's variables ask for it. A call goes ahead whatever is wrong here."""

import logging
import os
import sys
import threading
from typing import TYPE_CHECKING

from opentelemetry import trace

from voiceagent.cli.output import complain
from voiceagent.errors import BadInput

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter

_LONGEST_FLUSH_S = 2


def start_export() -> None:
    """After the agent's module has run: a provider that it has set up stands."""
    names = _exporters_asked_for()
    if not names or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    try:
        trace.set_tracer_provider(_provider(names))
    except ImportError:
        complain('No traces are exported: the OTEL_* variables need pip install ".[otel]"', "warning")
    except (BadInput, ValueError, OSError) as error:
        complain(f"No traces are exported: {error}", "warning")
    else:
        logging.getLogger("opentelemetry").addHandler(_FirstComplaint(logging.WARNING))


def flush_export() -> None:
    """The command leaves without the SDK's own hook at exit, and the SDK would wait long for a dead collector."""
    if not (flush := getattr(trace.get_tracer_provider(), "force_flush", None)):
        return
    flushing = threading.Thread(target=flush, daemon=True)
    flushing.start()
    flushing.join(_LONGEST_FLUSH_S)
    if flushing.is_alive():
        complain(f"The last spans are lost: the collector did not take them in {_LONGEST_FLUSH_S} s.", "warning")


def _variable(*names: str) -> str:
    """The first that is set."""
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _exporters_asked_for() -> set[str]:
    if _variable("SDK_DISABLED") == "true":
        return set()
    has_endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    names = _variable("TRACES_EXPORTER") or ("otlp" if has_endpoint else "")
    return {name.strip() for name in names.split(",")} - {"", "none"}


def _provider(names: set[str]) -> TracerProvider:
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "voiceagent"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in [_exporter(name) for name in names]:
        provider.add_span_processor(BatchSpanProcessor(exporter))  # which sends from a thread, and has a bound
    return provider


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)  # standard output may be for --json
    if name != "otlp":
        raise BadInput(f"OTEL_TRACES_EXPORTER may be otlp, console or none, and not {name}")
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        raise BadInput(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf (port 4318), and not {protocol}")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()


class _FirstComplaint(logging.Handler):
    """The exporter complains at every try."""

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL + 1)
        complain(f"OpenTelemetry, whose later complaints are not shown: {record.getMessage()}", "warning")
