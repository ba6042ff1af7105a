import os

import asyncpg


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        scope["state"]["pool"] = await asyncpg.create_pool(
            os.environ["DATABASE_URL"],
            # FIX
        )
        await send({"type": "lifespan.startup.complete"})
        await receive()
        return
    one = await scope["state"]["pool"].fetchval("SELECT 1")
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": str(one).encode()})
