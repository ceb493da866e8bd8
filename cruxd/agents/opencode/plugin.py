"""The plugin that has a headless OpenCode print what its stream would leave out."""

SOURCE = """\
import { readFileSync, writeSync } from "node:fs"

const print = (event) => writeSync(1, JSON.stringify(event) + "\\n")
const onEvent = (act) => async () => ({
  event: async ({ event }) => process.argv.includes("run") && act(event.type, event.properties),
})
function giveUp(sessionID, name, data) {
  print({ type: "error", sessionID, error: { name, data } })
  process.exit(1)
}

// At a usage limit, OpenCode waits in silence for as long as the provider asks, even for days.
// This ends the run instead, so that the start gate and a fallback can see to it.
export const GivingUp = onEvent((type, { sessionID, status }) => {
  if (type !== "session.status") return
  const seconds = Math.ceil((status.next - Date.now()) / 1000)
  const data = { message: status.message, responseHeaders: { "retry-after": seconds } }
  if (seconds > 120) giveUp(sessionID, "LongWait", data)
})

const subagents = new Set()
export const CountingSubagents = onEvent((type, { info }) => {
  if (type.startsWith("session.") && info?.parentID) subagents.add(info.id)
  if (type !== "message.updated" || !subagents.has(info.sessionID) || !info.finish) return
  const { id, tokens, cost, providerID, modelID } = info
  print({ type: "subagent_step", part: { id, tokens, cost, model: `${providerID}/${modelID}` } })
})

// Each provider's own code renews its login, and has its own words for failing to.
let provider
export const NamingAnExpiredLogin = onEvent((type, { info, sessionID, error }) => {
  if (info?.role === "assistant" && !subagents.has(info.sessionID)) provider = info.providerID
  if (type !== "session.error" || subagents.has(sessionID) || provider === "openai") return
  if (!["UnknownError", "APIError"].includes(error?.name) || !hasExpired(provider)) return
  const message = `The login for ${provider} has run out, and only OpenCode itself can renew it,
    outside the sandbox. Use OpenCode once by hand, or log in again.
    It said: ${error.data?.message}`
  giveUp(sessionID, "ProviderAuthError", { message: message.replace(/\\s+/g, " ") })
})
function hasExpired(provider) {
  try {
    const login = JSON.parse(readFileSync(`${process.env.XDG_DATA_HOME}/opencode/auth.json`))
    return login[provider].expires > 0 && login[provider].expires < Date.now()
  } catch {
    return false
  }
}
"""
