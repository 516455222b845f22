"""Serves the digits model over HTTP: `uvicorn --app-dir docs/examples serve:app`.

Then: `curl --data-binary @docs/examples/digit.png http://127.0.0.1:8000/classify`.
"""

import asyncio
import io
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from PIL import Image

import armpy


@asynccontextmanager
async def lifespan(app):
    # Each server process loads its own session, which all of its requests share.
    with armpy.load(Path(__file__).with_name("digits.onnx")) as session:
        session.run(np.zeros((1, 1, 8, 8), np.float32))  # compiles before the first request
        yield {"session": session}


app = FastAPI(lifespan=lifespan)


def decode(content):
    try:
        picture = Image.open(io.BytesIO(content)).convert("L").resize((8, 8))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise HTTPException(400, "the body is not a readable image") from None
    return np.asarray(picture, np.float32).reshape(1, 1, 8, 8) / 255


@app.post("/classify")
async def classify(request: Request):
    image = await asyncio.to_thread(decode, await request.body())
    outputs = await request.state.session.submit(image)
    probabilities = outputs["probabilities"][0]
    return {"digit": int(probabilities.argmax()), "probability": float(probabilities.max())}
