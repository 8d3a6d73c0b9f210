"""As much of the Hub's HTTP interface as the real client needs, in memory."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN, READ_TOKEN, USER = "hf_test", "hf_read_only", "tester"
SCOPED_TOKEN, SCOPED_REPOSITORY = "hf_fine_grained", "tester/scoped"


@dataclass
class Repository:
    private: bool = False
    files: dict = field(default_factory=dict)
    commits: int = 0
    branches: dict = field(default_factory=dict)  # other than main
    fetched: list = field(default_factory=list)

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()


class HubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # by (type, id)
        self.downloads = {}  # plain files by path: their bytes, and the length to announce
        self.refuse_commits = False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def missing(self, code, headers=None):
        self.reply({"error": code}, 404, {"X-Error-Code": code, **(headers or {})})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if path in self.server.downloads:
            content, length = self.server.downloads[path]
            return self.reply(content, headers={"Content-Length": length})
        if token not in (TOKEN, READ_TOKEN, SCOPED_TOKEN) and (self.command == "POST" or path == "/api/whoami-v2"):
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/whoami-v2":
            role = {TOKEN: "write", READ_TOKEN: "read", SCOPED_TOKEN: "fineGrained"}[token]
            scopes = {USER: ["repo.content.read"], SCOPED_REPOSITORY: ["repo.write"]}
            scoped = [{"entity": {"name": name}, "permissions": rights} for name, rights in scopes.items()]
            access = {"role": role, "fineGrained": {"scoped": scoped}}
            return self.reply({"name": USER, "orgs": [], "auth": {"accessToken": access}})
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        api = re.fullmatch(r"/api/(model|dataset)s/([^/]+/[^/]+)(?:/([\w-]+)/[^/]+/?(.*))?", path)
        file = re.fullmatch(r"(?:/(dataset)s)?/([^/]+/[^/]+)/(resolve)/[^/]+/(.+)", path)
        kind, name, action, rest = (api or file).groups() if api or file else (None,) * 4
        repository = self.server.repositories.get((kind or "model", name))
        if repository is None or (repository.private and not token):
            return self.missing("RepoNotFound")
        revision = path.removesuffix(f"/{rest}" if rest else "").rsplit("/", 1)[-1]
        if action == "branch":
            repository.branches.setdefault(revision, Repository(repository.private, dict(repository.files)))
            return self.reply({})
        if action in ("commit", "tree", "revision", "resolve") and revision not in ("main", repository.sha):
            branches = repository.branches | {branch.sha: branch for branch in repository.branches.values()}
            if revision not in branches:
                return self.missing("RevisionNotFound")
            repository = branches[revision]
        return getattr(self, (action or "revision").replace("-", "_"))(repository, name, rest, body)

    do_HEAD = do_POST = do_GET

    def create(self, request):
        kind, name = request.get("type") or "model", f"{request.get('organization') or USER}/{request['name']}"
        private = request.get("private", request.get("visibility") == "private")
        status = 409 if (kind, name) in self.server.repositories else 200
        self.server.repositories.setdefault((kind, name), Repository(bool(private)))
        self.reply({"url": f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}"}, status)

    def revision(self, repository, name, rest, body):
        siblings = [{"rfilename": file} for file in repository.files]
        self.reply({"id": name, "sha": repository.sha, "private": repository.private, "siblings": siblings})

    def entries(self, repository, names):
        return [
            {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for name, content in repository.files.items()
            if name in names
        ]

    def tree(self, repository, name, folder, body):
        names = [file for file in repository.files if not folder or file.startswith(f"{folder}/")]
        return self.missing("EntryNotFound") if folder and not names else self.reply(self.entries(repository, names))

    def paths_info(self, repository, name, rest, body):
        self.reply(self.entries(repository, re.findall("paths=([^&]+)", unquote(body.decode()))))

    def resolve(self, repository, name, file, body):
        if file not in repository.files:
            return self.missing("EntryNotFound", {"X-Repo-Commit": repository.sha})
        content = repository.files[file]
        repository.fetched.append(file)
        self.reply(content, headers={"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": repository.sha})

    def preupload(self, repository, name, rest, body):
        files = json.loads(body)["files"]
        self.reply(
            {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]}
        )

    def commit(self, repository, name, rest, body):
        if self.server.refuse_commits:
            return self.reply({"error": "Storage limit reached"}, 403)
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                repository.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del repository.files[line["value"]["path"]]
        repository.commits += 1
        self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{repository.sha}", "commitOid": repository.sha})
