package config

import (
	"fmt"
	"regexp"
	"strings"
)

var bucketPattern = regexp.MustCompile(`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[A-Za-z0-9_-][A-Za-z0-9._-]*)*$`)

// The daemon's keys for cold storage.
var (
	Bucket              = &Key{Name: "bucket", parse: parseBucket}
	BucketEndpoint      = &Key{Name: "bucket-endpoint", parse: parseURL, fallback: "https://s3.amazonaws.com"}
	BucketRegion        = &Key{Name: "bucket-region", parse: parseWord}
	BucketAccessKey     = &Key{Name: "bucket-access-key", parse: parseWord}
	BucketSecretKey     = &Key{Name: "bucket-secret-key", parse: parseWord}
	BucketEncryptionKey = &Key{Name: "bucket-encryption-key", parse: parsePath}
	ArchiveAfter        = &Key{Name: "archive-after", parse: parseDuration, fallback: "24h0m0s"}
	ArchiveRetention    = &Key{Name: "archive-retention", parse: parseDuration, fallback: "0s"}
)

func init() {
	daemonKeys = append(daemonKeys, Bucket, BucketEndpoint, BucketRegion, BucketAccessKey, BucketSecretKey, BucketEncryptionKey, ArchiveAfter, ArchiveRetention)
}

func parseBucket(text, _ string) (string, error) {
	address := "s3://" + strings.Trim(strings.TrimPrefix(strings.TrimSpace(text), "s3://"), "/")
	if !bucketPattern.MatchString(address) {
		return "", fmt.Errorf("%q is not s3://BUCKET or s3://BUCKET/PREFIX; a server's address goes in bucket-endpoint", text)
	}
	return address, nil
}

// ReadKeyFile returns the one key that a file holds, however the file was saved.
func ReadKeyFile(path string) (string, error) {
	text, err := readText(path)
	return strings.TrimSpace(text), err
}
