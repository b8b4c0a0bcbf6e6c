package main
import ("gvisor.dev/gvisor/runsc/cli/maincli"; _ "gvisor.dev/gvisor/runsc/cli/sentrycli")
func main(){maincli.Main()}
