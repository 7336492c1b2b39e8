"""The simulated shop's staging service, which shows dearer products on iOS.

python examples/shop/serve.py [PORT]
"""

import sys

import numpy as np
import simulate
from aiohttp import web

CATALOG = simulate.products()
RANDOM = np.random.default_rng(0)


async def recommend(request):
    asked = await request.json()
    kinds = [place for place, kind in enumerate(simulate.PRICES) if kind in asked["q"].lower()]
    if not kinds:
        return web.json_response({"results": []})
    lean = 0.4 * (asked.get("device") == "ios")
    rows = simulate.choose(CATALOG, np.array(kinds[:1]), np.zeros(1), np.array([lean]), RANDOM)[0]
    return web.json_response({"results": CATALOG[rows].select("sku", "price").to_dicts()})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/recommend", recommend)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
