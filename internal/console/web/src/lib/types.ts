// The messages of package api and package console, as far as the page reads them.

/** A string that need not be UTF-8. */
export type Text = string | { base64: string }

export type State = 'starting' | 'running' | 'frozen' | 'paused' | 'archived' | 'moving' | 'stopped' | 'crashed' | 'removing'

export interface Row {
  id: string
  name?: string
  state: State
  parent?: string
  image: string
  team?: string
  agent?: string
  folder?: Text
  created_at: string
}

export interface Sandbox extends Row {
  isolation: string
  image_digest?: string
  reason?: string
  notice?: string
  expires_at?: string
  idle_ms: number
  on_timeout: string
  limits: { cpus?: number; memory_bytes?: number; disk_bytes?: number }
  workspace?: { folder: Text; base?: string }
  network: { allow?: string[]; deny?: string[]; secrets?: { name: string }[] }
  labels?: Record<string, string>
}

export interface NetEvent {
  time: string
  kind: 'lookup' | 'connect' | 'request' | 'close' | 'dropped'
  host: string
  port: number
  verdict: 'allow' | 'deny'
  rule?: string
  reason: string
  method?: string
  path?: string
  status?: number
  error?: string
  bytes_sent?: number
  bytes_received?: number
  secrets?: string[]
  dropped?: number
}

export interface Blocked {
  host: string
  port: number
  method?: string
  path?: string
  count: number
  reason: string
  fix?: string
}

export interface FileVersion {
  type: 'file' | 'executable' | 'link'
  size: number
}

export interface Change {
  path: Text
  status: 'added' | 'modified' | 'deleted' | 'renamed'
  old?: FileVersion
  new?: FileVersion
  old_path?: Text
  binary?: boolean
  lines_added?: number
  lines_deleted?: number
  warning?: string
}

export interface Diff {
  lines: string[]
  omitted?: number
}

export interface Review {
  id: string
  files: Change[] | null
  diffs: Diff[]
  truncated?: boolean
  new_commits: boolean
  left_out?: Text[]
  notes?: string[]
}

export type Resolution = 'fail' | 'markers' | 'host' | 'sandbox'

export interface ApplyReport {
  folder: Text
  applied: boolean
  /** Sent back, it agrees to this plan and no other. */
  plan: string
  files: { path: Text; status: string; merged?: boolean; markers?: boolean }[]
  conflicts: { path: Text; reason: string }[]
  skipped: Text[]
  warnings: { path: Text; warning: string }[]
}

export interface Entry {
  name: string
  type: 'file' | 'folder' | 'other'
  size: number
  modified: string
  target?: string
}

export interface Process {
  id: string
  argv: Text[] | null
  terminal: boolean
  exit?: { status: number }
}

export interface Image {
  digest: string
  names: string[] | null
  size_bytes: number
  added_at: string
  used_by: string[] | null
}

export interface Snapshot {
  name: string
  sandbox: string
  image: string
  created_at: string
  memory_bytes: number
}

export interface Secret {
  name: string
  state: string
  hosts: string[] | null
  source: string
  requests: number
}

export interface Sample {
  time: string
  cpus: number
  memory_bytes: number
  sent_bytes_per_second: number
  received_bytes_per_second: number
}

export interface UsageRow {
  day?: string
  team?: string
  sandbox?: string
  name?: string
  sandboxes: number
  running_seconds: number
  cpu_seconds: number
  memory_gib_hours: number
  peak_memory_bytes: number
  sent_bytes: number
  received_bytes: number
  charge: number
}

export interface UsageReport {
  rows: UsageRow[] | null
  total: UsageRow
  priced: boolean
  budgets?: { team: string; amount: number; spent: number; exhausted: boolean }[]
}

export interface CostReport {
  prices_date: string
  basis: string
  quotes: { provider: string; total_usd: number; usage_usd: number; fees_usd: number; credits_usd: number; notes?: string[] }[] | null
  caveats: string[] | null
}
