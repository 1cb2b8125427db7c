"""Tool calls and structural tags."""

from handrail.constraints.tools.calls import Reply, ToolCall, ToolCalls, tool_calls
from handrail.constraints.tools.formats import FORMATS, ParameterStyle, ToolFormat
from handrail.constraints.tools.parser import CallParser, Delta
from handrail.constraints.tools.structural import structural_tag

__all__ = [
    "FORMATS",
    "CallParser",
    "Delta",
    "ParameterStyle",
    "Reply",
    "ToolCall",
    "ToolCalls",
    "ToolFormat",
    "structural_tag",
    "tool_calls",
]
