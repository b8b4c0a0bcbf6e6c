import { useEffect, useState } from 'preact/hooks'

/** Returns the address of a place in the page, such as href('sandboxes', id, 'files'). */
export const href = (...parts: string[]): string => `#/${parts.map(encodeURIComponent).join('/')}`

export function go(...parts: string[]): void {
  location.hash = href(...parts)
}

function current(): string[] {
  try {
    return location.hash.split('/').slice(1).map(decodeURIComponent)
  } catch {
    return []
  }
}

export function useRoute(): string[] {
  const [parts, setParts] = useState(current)
  useEffect(() => {
    const update = () => setParts(current())
    update()
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  return parts
}
