import { plain } from './format'
import type { Row } from './types'

export interface TreeNode {
  row: Row
  depth: number
}

/** Puts each fork under its parent, oldest first. A fork whose parent is gone, or filtered out, stands alone. */
export function forkTree(rows: Row[], filter: string): TreeNode[] {
  const words = filter.toLowerCase().split(/\s+/)
  const shown = rows.filter((row) => {
    const about = [row.id, row.name, row.state, row.image, row.team, row.agent, plain(row.folder ?? '')].join(' ').toLowerCase()
    return words.every((word) => about.includes(word))
  })
  const forks = new Map<string | undefined, Row[]>(shown.map((row) => [row.id, []]))
  const roots: Row[] = []
  for (const row of shown) (forks.get(row.parent) ?? roots).push(row)
  const nodes: TreeNode[] = []
  const stack = roots.reverse().map((row) => ({ row, depth: 0 }))
  for (let node = stack.pop(); node; node = stack.pop()) {
    nodes.push(node)
    for (const row of forks.get(node.row.id) ?? []) stack.push({ row, depth: node.depth + 1 })
  }
  return nodes
}
