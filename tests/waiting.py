import asyncio
import inspect
import time


async def until(condition, seconds=45):
    """Wait for `condition`, plain or async, to return something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        if time.monotonic() > deadline:
            source = inspect.getsource(condition).strip()
            raise AssertionError(f"still not so after {seconds} s: {source}")
        await asyncio.sleep(0.01)
