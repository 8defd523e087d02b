// A browser is not told why a websocket was refused, so the page first asks whether it may call.
import { encoded } from "./token.js";

const ENDPOINT = new URL("v1/realtime", location.href);
export const UNREACHABLE = "The server cannot be reached. Check that it is running, and call again.";
const PATIENCE_MS = 8000;
const GATEWAY_FAILURES = [502, 503, 504];

export class TokenError extends Error {}

// Gives the one of `tokens` that the server accepts, or "" if it needs none.
export async function admittedToken(tokens) {
  for (const token of tokens.length ? tokens : [""]) {
    const answer = await request(ENDPOINT, token);
    if (answer.ok) return token;
    if (answer.status !== 401) throw new Error(await whyRefused(answer));
    const body = await answer.json().catch(() => null);
    if (body?.error?.code === "client_secret_expired") throw new TokenError("This link has expired. Ask for a new one.");
  }
  if (tokens.length) throw new TokenError("The token is wrong. Check it, and enter it again.");
  throw new TokenError("This server needs a token. Enter it to call.");
}

// How to reach the server over WebRTC, or null if it or this browser has none.
export async function iceConfiguration(token) {
  const answer = window.RTCPeerConnection && await request(`${ENDPOINT}/ice`, token);
  return answer?.ok ? answer.json() : null;
}

// Of `path` under the Realtime endpoint.
export function callAddress(path) {
  const url = new URL(ENDPOINT + path);
  url.search = location.search; // the page's own parameters tell the agent who is calling
  url.searchParams.delete("token");
  url.searchParams.set("voiceagent", "1");
  return url;
}

export async function request(url, token, options) {
  const headers = token ? { Authorization: `Bearer ${encoded(token)}` } : {};
  try {
    return await fetch(url, { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  } catch {
    throw new Error(UNREACHABLE);
  }
}

async function whyRefused(answer) {
  if (GATEWAY_FAILURES.includes(answer.status)) return UNREACHABLE;
  const body = await answer.json().catch(() => null);
  return `The server refused the call: ${body?.error?.message ?? `status ${answer.status}`}.`;
}
