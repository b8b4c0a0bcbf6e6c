import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { clock, duration } from '../lib/format'
import type { Sample } from '../lib/types'

const width = 300
const height = 80
const shortestSpan = 30_000
/** Samples further apart than this had a pause between them. */
const longestGap = 20_000

interface Props {
  title: string
  samples: Sample[]
  series: { name?: string; value: (sample: Sample) => number }[]
  format: (value: number) => string
  /** The least that the scale reaches, so that noise looks small. */
  floor: number
}

export function Plot({ title, samples, series, format, floor }: Props): JSX.Element {
  const [pointed, setPointed] = useState<number>()
  const times = samples.map((sample) => Date.parse(sample.time))
  const end = times.at(-1) ?? 0
  const span = Math.max(shortestSpan, end - (times[0] ?? 0))
  const peak = Math.max(0, ...series.flatMap(({ value }) => samples.map(value)))
  const x = (i: number) => width - ((end - (times[i] ?? 0)) / span) * width
  const y = (value: number) => height - 1 - (value / Math.max(floor, peak * 1.1)) * (height - 2)
  const runs: [Sample, number][][] = []
  for (const [i, sample] of samples.entries()) {
    if ((times[i] ?? 0) - (times[i - 1] ?? -Infinity) > longestGap) runs.push([])
    runs.at(-1)?.push([sample, x(i)])
  }
  const line = (run: [Sample, number][], value: (sample: Sample) => number) => `M${run.map(([s, at]) => `${at} ${y(value(s))}`).join('L')}`
  const index = pointed === undefined ? samples.length - 1 : times.findIndex((_, i) => x(i) >= pointed)
  const shown = samples.at(index)
  const point = (event: PointerEvent) => {
    const box = (event.currentTarget as Element).getBoundingClientRect()
    setPointed(((event.clientX - box.left) / box.width) * width)
  }
  return (
    <figure class="card plot">
      <figcaption>
        <span class="muted">{title}</span>
        <span class="values">
          {series.map(({ name, value }, n) => (
            <span key={name} class={`series${n}`}>
              {name && <small>{name} </small>}
              {shown ? format(value(shown)) : '–'}
            </span>
          ))}
        </span>
      </figcaption>
      <svg
        viewBox={`0 0 ${width} ${height}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}, at most ${format(peak)}`}
        onPointerMove={point}
        onPointerLeave={() => setPointed(undefined)}
      >
        {series.map(({ name, value }, n) => (
          <g key={name} class={`series${n}`}>
            <path class="area" d={runs.map((run) => `${line(run, value)}V${height}H${run[0]?.[1]}Z`).join('')} />
            <path class="line" d={runs.map((run) => line(run, value)).join('')} />
          </g>
        ))}
        {pointed !== undefined && shown && <path class="cursor" d={`M${x(samples.indexOf(shown))} 0V${height}`} />}
      </svg>
      <div class="scale">
        <span>{shown ? `${pointed === undefined ? `${duration(span / 1000)} to` : 'at'} ${clock(shown.time)}` : 'Measured while it runs'}</span>
        {shown && <span>peak {format(peak)}</span>}
      </div>
    </figure>
  )
}
