package console

import (
	"net/http"
	"reflect"
	"testing"
)

func TestAPreviewCannotHaveReportsSentElsewhere(t *testing.T) {
	reply := &http.Response{Header: http.Header{
		"Content-Security-Policy": {
			"img-src 'none'; REPORT-URI https://a.example/?x;report-to b; font-src 'self'",
			"report-uri //a.example,\treport-uri //b.example",
		},
		"Content-Security-Policy-Report-Only": {"img-src 'none'; report-uri https://a.example"},
		"Reporting-Endpoints":                 {`b="https://a.example"`},
		"Report-To":                           {`{"endpoints": [{"url": "https://a.example"}]}`},
		"Nel":                                 {`{"report_to": "default"}`},
		"Etag":                                {"kept"},
	}}
	want := http.Header{
		"Content-Security-Policy": {"img-src 'none';;; font-src 'self'", ",", previewPolicy},
		"Referrer-Policy":         {"same-origin"},
		"Etag":                    {"kept"},
	}
	if err := confine(reply); err != nil || !reflect.DeepEqual(reply.Header, want) {
		t.Errorf("got %q, %v", reply.Header, err)
	}
}
