package api

import (
	"encoding/json"
	"testing"
)

func TestTextKeepsEveryByte(t *testing.T) {
	for text, encoded := range map[Text]string{"": `""`, "é{": `"é{"`, "a\xffb": `{"base64":"Yf9i"}`} {
		data, err := json.Marshal(text)
		if err != nil || string(data) != encoded {
			t.Errorf("%q is sent as %s: %v", text, data, err)
		}
		var back Text
		if err := json.Unmarshal(data, &back); err != nil || back != text {
			t.Errorf("%q comes back as %q: %v", text, back, err)
		}
	}
}
