"""An agent whose tool comes from an MCP server. It needs `pip install ".[mcp]"`.

voiceagent talk examples/stock.py:agent
voiceagent talk examples/stock.py:over_http     # while `python examples/stock_server.py --http` runs
"""

import sys
from pathlib import Path

from voiceagent import Agent

INSTRUCTIONS = "You answer the phone for a kitchen shop. Answer in one short spoken sentence."

agent = Agent(INSTRUCTIONS, mcp=[[sys.executable, Path(__file__).with_name("stock_server.py")]])
over_http = Agent(INSTRUCTIONS, mcp=["http://127.0.0.1:8765/mcp"])
