"""The routes of the Hugging Face hub that the download of a data set uses."""

import hashlib

from aiohttp import web

from tests.standins.server import LoopbackServer


class Hub(LoopbackServer):
    COMMIT = "c" * 40

    def __init__(self, name, folder):
        paths = (path for path in folder.rglob("*") if path.is_file())
        self.name = name
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        self.downloads = []

    def serve(self, monkeypatch):
        """Points the hub's client here."""
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", self.url)
        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)

    async def handle(self, request):
        files = self.files
        hashes = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if request.path.startswith(f"/api/datasets/{self.name}"):
            tree = [
                {"type": "file", "path": n, "size": len(d), "oid": hashes[n]}
                for n, d in files.items()
            ]
            info = {"id": "", "sha": self.COMMIT, "siblings": [{"rfilename": n} for n in files]}
            return web.json_response(tree if "/tree/" in request.path else info)
        name = request.path.removeprefix(f"/datasets/{self.name}/resolve/{self.COMMIT}/")
        if name not in files:
            return web.Response(status=404)
        self.downloads += [name] * (request.method == "GET")
        headers = {"X-Repo-Commit": self.COMMIT, "ETag": hashes[name]}
        return web.Response(body=files[name], headers=headers)
