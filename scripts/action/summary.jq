# Turns result.json into Markdown. What a guest chose goes, a line each, in an indented block, where no markup counts.
def literal: "    " + (gsub("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]"; "?") | .[:300]);
def section($title):
  if length == 0 then empty
  else "", "#### \($title)", "", (.[:100][] | literal), (if length > 100 then "    and \(length - 100) more" else empty end)
  end;

"### Paddock: \(.result | sub("_"; " "))",
"",
"Status \(.status) after \(.duration_ms / 1000 | round) s. Changed files: \(.changes | length). Blocked attempts: \([.blocked[].count] | add // 0).",
(.error.message // "" | split("\n") | section("Error")),
([.changes[] | "\(.status) \(.path | tostring)" + (if .warning then "  (could run later: \(.warning))" else "" end)] | section("Changes")),
([.blocked[] | "\(.count) x \(.method // "-") \(.host)\(.path // ""): \(.reason)"] | section("Blocked"))
