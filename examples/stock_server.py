"""A small MCP server, on the official SDK. `stock.py` starts it by itself.

Over HTTP instead: python examples/stock_server.py --http
"""

import sys
from typing import Literal

from mcp.server.mcpserver import MCPServer

STOCK = {"kettle": 12, "toaster": 0, "blender": 5}

server = MCPServer("stock")


@server.tool()
def check_stock(product: Literal["kettle", "toaster", "blender"]) -> str:
    """How many of a product are in stock."""
    return f"We have {STOCK[product]} {product}s in stock."


if __name__ == "__main__":
    if "--http" in sys.argv:
        server.run("streamable-http", port=8765)
    else:
        server.run()
