package api

import (
	"encoding/json"
	"testing"
)

func TestTextIsEncodedAsAStringIs(t *testing.T) {
	for c := range rune(0x100) {
		text := "a" + string(c) + "b"
		want, _ := json.Marshal(text)
		got, err := Text(text).MarshalJSON()
		var back Text
		if err != nil || string(got) != string(want) || back.UnmarshalJSON(got) != nil || string(back) != text {
			t.Errorf("%q gave %s (%v), and came back as %q", text, got, err, back)
		}
	}
}
