"""Headless Chromium, and a real TensorBoard for it to look at."""

import shutil
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def chromium_page(width=1500, height=1100):
    """A page that can reach files and this machine alone. Mark its test `needs("playwright", "chromium")`."""
    from playwright.sync_api import sync_playwright

    flags = [
        "--enable-unsafe-swiftshader",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        try:
            page = browser.new_page(viewport={"width": width, "height": height})
            page.set_default_timeout(120_000)
            yield page
        finally:
            browser.close()


@contextmanager
def tensorboard_server(logdir, fast=False):
    """The URL of a TensorBoard on a free port. Without `fast`, it has read every event file by then."""
    flags = ["--load_fast=true"] if fast else ["--load_fast=false", "--reload_task=blocking", "--reload_interval=0"]
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", "--host=127.0.0.1", "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = []
            for line in server.stderr:
                said.append(line)
                if line.startswith("TensorBoard") and "http://" in line:
                    break
            else:
                raise AssertionError(f"TensorBoard did not start:\n{''.join(said)}")
            yield next(word for word in said[-1].split() if word.startswith("http://")).rstrip("/")
        finally:
            server.terminate()
