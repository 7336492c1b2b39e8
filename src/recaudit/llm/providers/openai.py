"""OpenAI's chat completions and Batch API, and the servers that copy them."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import openai

from recaudit.errors import InputError
from recaudit.llm.cost import Tokens
from recaudit.llm.endpoint import OPENAI, OPENROUTER
from recaudit.llm.failures import classify
from recaudit.llm.journal import Batch
from recaudit.llm.messages import Answer, Request
from recaudit.llm.providers.base import EndedBatch
from recaudit.llm.providers.batching import CLOCK_SKEW, NO_RESULT, ServedInBatches, not_run
from recaudit.llm.providers.served import RECOMMENDATIONS, encode, make_answer, number, text_of, unfinished
from recaudit.replies import FINISHES

_BATCH_URL = "/v1/chat/completions"
_UNFINISHED = ("error", "abort", "tool_calls", "function_call", "insufficient_system_resource")
# llama.cpp and vLLM have sampling defaults of their own. These values switch them off.
_PLAIN_SAMPLING = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}


class OpenAI(ServedInBatches):
    path = "/chat/completions"
    sdk = openai
    batches_path = "/batches"
    batch_requests = 50_000
    batch_bytes = 190_000_000

    def make_client(self, **options: Any) -> Any:
        return openai.AsyncOpenAI(**options)

    def optional_defaults(self) -> set[str]:
        return {*super().optional_defaults(), *_PLAIN_SAMPLING, "max_tokens"}

    def parameters(self, limit: int, seed: int | None) -> dict[str, Any]:
        # Older servers ignore the newer name, and would run past the limit.
        newer = self.endpoint.host.endswith(OPENAI) or "max_tokens" in self.refused_defaults
        parameters: dict[str, Any] = {
            "max_completion_tokens" if newer else "max_tokens": limit,
            "temperature": self.model.temperature or 0.0,
            "seed": seed,
        }
        if self.model.temperature and not self.endpoint.is_well_known:
            parameters |= _PLAIN_SAMPLING
        if self.model.structured:
            schema = {"name": "recommendations", "strict": True, "schema": RECOMMENDATIONS}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.endpoint.host == OPENROUTER:
            parameters["plugins"] = [{"id": "context-compression", "enabled": False}]
            parameters["provider"] = {"allow_fallbacks": False, "require_parameters": True}
        return parameters

    def check(self, requests: Sequence[Request]) -> None:
        routing = self.model.extra.get("provider")
        if self.endpoint.host == OPENROUTER and not (isinstance(routing, dict) and routing.get("order")):
            raise InputError(
                f"model {self.model.name}: OpenRouter would spread the calls over providers that answer "
                'differently: name one, as in extra = { provider = { order = ["openai"] } }'
            )
        super().check(requests)

    def read(self, reply: Any) -> Answer:
        if isinstance(reply, list):
            raise classify(200, {}, reply)
        tokens = _tokens(reply.get("usage"))
        choice = (reply.get("choices") or [{}])[0]
        if error := reply.get("error") or choice.get("error"):
            raise replace(classify(200, {}, error), tokens=tokens)
        reason, message = str(choice.get("finish_reason") or ""), choice.get("message") or {}
        if reason in _UNFINISHED:
            raise unfinished(reason, tokens)
        finish = FINISHES.get(reason.lower(), "stop")  # compatible servers have words of their own
        if message.get("refusal") or reason.startswith("content_filter"):
            finish = "refusal"
        text = text_of(message.get("refusal") or message.get("content"))
        fingerprint = " ".join(
            str(reply[name]) for name in ("provider", "system_fingerprint") if reply.get(name)
        )
        answer = make_answer(text, finish, reason, tokens, reply.get("model"), fingerprint)
        if tokens and self.endpoint.host == OPENROUTER and reply["usage"].get("cost"):
            return replace(answer, cost=float(reply["usage"]["cost"]))
        return answer

    def batch_line(self, custom_id: str, request: Request, shared: int) -> bytes:
        body = self.body(request, shared)
        return encode({"custom_id": custom_id, "method": "POST", "url": _BATCH_URL, "body": body})

    async def submit(self, name: str, lines: list[bytes]) -> str:
        with self.failures():
            upload = await self.client.files.create(
                file=(f"{name}.jsonl", b"\n".join(lines)),
                purpose="batch",
                extra_headers=self.options["headers"],
            )
            batch = {
                "input_file_id": upload.id,
                "endpoint": _BATCH_URL,
                "completion_window": "24h",
                "metadata": {"recaudit": name},
            }
            return str(json.loads(await self.post(self.batches_path, encode(batch)))["id"])

    async def find(self, batch: Batch, known: Collection[str]) -> str | None:
        with self.failures():
            async for listed in self.newest_first("after"):
                if (listed.get("metadata") or {}).get("recaudit") == batch.name:
                    return str(listed["id"])
                if listed["created_at"] < batch.time - CLOCK_SKEW:
                    break
        return None

    def read_batch(self, batch: Any) -> EndedBatch | None:
        status = batch["status"]
        if status not in ("completed", "failed", "expired", "cancelled"):
            return None
        leftover = NO_RESULT
        if status == "failed":
            error = ((batch.get("errors") or {}).get("data") or [{}])[0]
            queue_is_full = error.get("code") == "token_limit_exceeded"
            leftover = self.explained(classify(429 if queue_is_full else 400, {}, error))
        files = tuple(batch[name] for name in ("output_file_id", "error_file_id") if batch.get(name))
        seconds = (batch.get(f"{status}_at") or batch["created_at"]) - batch["created_at"]
        return EndedBatch(tuple(f"/files/{file}/content" for file in files), seconds, leftover)

    def read_result(self, line: Any) -> Answer:
        response, error = line.get("response"), line.get("error")
        if error and error.get("code") in ("batch_expired", "batch_cancelled"):
            raise not_run(error["code"].removeprefix("batch_"))
        if error or response["status_code"] != 200:
            raise classify(response["status_code"] if response else 500, {}, error or response["body"])
        return self.read(response["body"])


def _tokens(usage: Any) -> Tokens | None:
    if not (prompt := number(usage, "prompt_tokens")):
        return None
    # Gemini and xAI count hidden reasoning in the total alone, and bill it as output.
    output = max(number(usage, "completion_tokens"), number(usage, "total_tokens") - prompt)
    cached = min(number(usage.get("prompt_tokens_details"), "cached_tokens"), prompt)
    written = min(number(usage.get("prompt_tokens_details"), "cache_write_tokens"), prompt - cached)
    return Tokens(prompt, output, cached, written)
