package config

// NoAgent is the value of Agent that switches profiles off.
const NoAgent = "none"

// Agent chooses a coding agent's profile. A profile hands the sandbox the user's
// login, so a project may switch it off unasked, but not on.
var Agent = &Key{Name: "agent", Usage: "use the coding agent's profile `NAME`, or none (default: by the command's name)",
	Choices: []string{"claude", "codex", "gemini", NoAgent}, parse: parseWord, harmless: either(NoAgent)}
