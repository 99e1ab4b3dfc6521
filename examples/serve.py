"""A saved predictor behind HTTP. It needs `pip install fastapi uvicorn`.

    python serve.py runs/shop-1/predictor.safetensors
    curl localhost:8000/events --json '[{"src": "ann", "dst": "tea", "t": "2024-05-01T09:30:00Z"}]'
    curl 'localhost:8000/top_k?src=ann&k=3'

Clients need not agree on the time, and may send again whatever they are unsure of. The file is
saved every minute and on a clean exit, so after a crash they should send the last minutes again.
There is no authentication: it listens on this machine alone, unless you give another --host.
"""

import argparse
import asyncio
from contextlib import asynccontextmanager

import pandas as pd
import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from pyg_tnsf import Predictor

SAVE_EVERY_SECONDS = 60


class Event(BaseModel):
    src: int | str
    dst: int | str
    t: int | float | str
    edge_type: int | str | None = None  # if the log has types
    features: dict[str, float | str | None] = {}


def make_app(path):
    predictor = Predictor.load(path)

    async def keep_saving():
        while True:
            await asyncio.sleep(SAVE_EVERY_SECONDS)
            try:
                await asyncio.to_thread(predictor.save, path)
            except OSError as error:  # A full disk may have room again next time.
                print(f"not saved: {error}", flush=True)

    @asynccontextmanager
    async def lifespan(_):
        saver = asyncio.create_task(keep_saving())
        yield
        saver.cancel()
        predictor.save(path)

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(ValueError)
    def refuse(_, error):
        return JSONResponse({"detail": str(error)}, status_code=422)

    # FastAPI runs these on several threads, and the predictor lets in one call at a time.
    @app.post("/events")
    def observe(events: list[Event]):
        src, dst, t = ([getattr(event, name) for event in events] for name in ("src", "dst", "t"))
        features = pd.DataFrame([event.features for event in events])
        types = [event.edge_type for event in events]
        columns = src, dst, t, features, None if set(types) <= {None} else types
        return predictor.observe(*columns, late="insert", repeats="skip")._asdict()

    @app.get("/top_k")
    def top_k(
        src: str,
        k: int = 10,
        t: str | None = None,
        new_only: bool = False,
        edge_type: str | None = None,
    ):
        return predictor.top_k(src, t, k, new_only=new_only, edge_type=edge_type).to_dict("records")

    @app.get("/score")
    def score(src: str, dst: str, t: str | None = None, edge_type: str | None = None):
        return {"score": predictor.score(src, dst, t, edge_type).item()}

    @app.delete("/nodes")
    def forget(node: str, side: str = "src"):
        count = predictor.forget(node, side)
        predictor.save(path)  # A deletion has to reach the disk before it is confirmed.
        return {"forgotten": count}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a saved predictor over HTTP.")
    parser.add_argument("predictor", help="its file, which is saved in place")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(make_app(args.predictor), host=args.host, port=args.port)
