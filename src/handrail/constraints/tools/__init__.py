"""Tool calls and structural tags."""

from handrail.constraints.tools.calls import Reply, ToolCall, ToolCalls, tool_calls
from handrail.constraints.tools.formats import FORMATS, ToolFormat
from handrail.constraints.tools.parser import CallParser, Delta

__all__ = ["FORMATS", "CallParser", "Delta", "Reply", "ToolCall", "ToolCalls", "ToolFormat", "tool_calls"]
