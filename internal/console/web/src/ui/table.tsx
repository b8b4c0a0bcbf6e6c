import type { ComponentChildren, JSX } from 'preact'
import { usePaged } from './parts'

export interface Column<T> {
  title: string
  cell: (item: T) => ComponentChildren
  kind?: 'number' | 'narrow'
}

interface Props<T> {
  label: string
  items: T[]
  columns: Column<T>[]
  keyOf: (item: T) => string | number
  /** How many rows are shown at first. */
  page?: number
}

export function Table<T>({ label, items, columns, keyOf, page = 100 }: Props<T>): JSX.Element {
  const { shown, more } = usePaged(items, page)
  return (
    <div class="card table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((item) => (
            <tr key={keyOf(item)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} class={kind}>
                  {cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </div>
  )
}
