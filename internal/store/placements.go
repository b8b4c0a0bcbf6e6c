package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// A cluster's rule of ownership is kept here: a row changes hands only while it has a
// save, and its owner takes the save away before the sandbox may run. No clock takes part.

// Killed is the state of a lost sandbox that was removed. Its node removes it if it returns.
const Killed api.State = "killed"

const marksPerInsert = 1000

// Placement is a sandbox's row in a cluster.
type Placement struct {
	ID string
	// Node is the owner's id, and empty while the sandbox waits for one.
	Node      string
	Team      string
	State     api.State
	CreatedAt time.Time
	// Details describes it to those who list it.
	Details json.RawMessage
	// Save is what another node needs to take it. It is empty unless the sandbox is at rest in the bucket.
	Save json.RawMessage
}

// Report is what a node says of one of its sandboxes.
type Report struct {
	Placement
	// Phase is the state that lists are filtered by. Without one it is neither listed nor counted.
	Phase  string
	Limits api.Limits
	// Marks are what else lists are filtered by. They are needed once.
	Marks []string
	// Archived is set if the node has no files of it, and Gone if it has been removed.
	Archived, Gone bool
}

// Report writes what a node says, in one step, and returns the ids that are not its to speak of.
func (s *Store) Report(ctx context.Context, node string, reports []Report) (refused []string, err error) {
	err = s.together(ctx, func(tx *sql.Tx) error {
		for _, r := range reports {
			taken, err := report(ctx, tx, node, r)
			if err != nil {
				return fmt.Errorf("recording sandbox %s: %w", r.ID, err)
			}
			if !taken {
				refused = append(refused, r.ID)
			}
		}
		return nil
	})
	return refused, err
}

func report(ctx context.Context, tx *sql.Tx, node string, r Report) (taken bool, err error) {
	if r.Gone {
		_, err := tx.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = $1 AND node = $2 AND save IS NULL`, r.ID, node)
		return true, err
	}
	const columns = `state = $3, created_at = $4, details = $5, team = $6, phase = $7, cpus = $8, memory_bytes = $9, disk_bytes = $10
		WHERE sandboxes.id = $1 AND sandboxes.node = $2 AND sandboxes.state <> 'killed'`
	query := `INSERT INTO sandboxes (id, node, state, created_at, details, team, phase, cpus, memory_bytes, disk_bytes)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE SET ` + columns
	if r.Archived {
		query = `UPDATE sandboxes SET ` + columns // without a row, it has been another's, who removed it
	}
	taken, err = changes(ctx, tx, query, r.ID, node, r.State, r.CreatedAt.UnixNano(), string(r.Details),
		r.Team, r.Phase, r.Limits.CPUs, r.Limits.MemoryBytes, r.Limits.DiskBytes)
	if !taken {
		return false, err
	}
	for marks := range slices.Chunk(r.Marks, marksPerInsert) {
		args, rows := arguments{r.CreatedAt.UnixNano(), r.ID}, []string{}
		for _, mark := range marks {
			rows = append(rows, "("+args.add(mark)+", $1, $2)")
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO sandbox_marks (mark, created_at, sandbox_id) VALUES `+
			strings.Join(rows, ", ")+` ON CONFLICT DO NOTHING`, args...); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Offer lets other nodes take a sandbox that is at rest. With release, its owner gives it up too.
func (s *Store) Offer(ctx context.Context, node, id string, save json.RawMessage, release bool) (bool, error) {
	// The epoch keeps a write that was given up on from arriving after a later Hold.
	epochs, err := gather(ctx, s.db, scanOne[int64], `SELECT epoch FROM sandboxes WHERE id = $1 AND node = $2 AND state <> 'killed'`, id, node)
	if len(epochs) == 0 {
		return false, err
	}
	next := node
	if release {
		next = ""
	}
	return changes(ctx, s.db, `UPDATE sandboxes SET save = $4, node = $5 WHERE id = $1 AND node = $2 AND epoch = $3 AND state <> 'killed'`,
		id, node, epochs[0], string(save), next)
}

// Hold ends an offer. Once it reports true, no other node can come to own the sandbox.
func (s *Store) Hold(ctx context.Context, node, id string) (bool, error) {
	return changes(ctx, s.db, `UPDATE sandboxes SET save = NULL, epoch = epoch + 1 WHERE id = $1 AND node = $2 AND state <> 'killed'`, id, node)
}

// Take makes node the owner of a sandbox that waits for one. It returns the save, which
// is empty unless the sandbox is now that node's and at rest.
func (s *Store) Take(ctx context.Context, node, id string) (json.RawMessage, error) {
	saves, err := gather(ctx, s.db, scanOne[[]byte], `
		UPDATE sandboxes SET node = $2, epoch = epoch + 1 WHERE id = $1 AND node IN ('', $2) AND save IS NOT NULL RETURNING save`, id, node)
	if len(saves) == 0 {
		return nil, err
	}
	return saves[0], err
}

// Repack replaces a row's details or its save with another form of the same, unless that has changed meanwhile.
func (s *Store) Repack(ctx context.Context, id string, old, next json.RawMessage) error {
	_, err := s.db.ExecContext(ctx, `UPDATE sandboxes SET details = CASE WHEN details = $2 THEN $3 ELSE details END,
		save = CASE WHEN save = $2 THEN $3 ELSE save END WHERE id = $1`, id, string(old), string(next))
	return err
}

// KillLost removes a sandbox whose node is lost. It reports false for any other.
func (s *Store) KillLost(ctx context.Context, id string) (killed bool, err error) {
	err = s.together(ctx, func(tx *sql.Tx) error {
		if killed, err = changes(ctx, tx, `
			UPDATE sandboxes SET state = 'killed', phase = '', save = NULL
			WHERE id = $1 AND state <> 'killed' AND node IN (SELECT id FROM members WHERE state = 'lost')`, id); !killed {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM schedules WHERE sandbox_id = $1`, id)
		return err
	})
	return killed, err
}

func (s *Store) placements(ctx context.Context, from string, args ...any) ([]Placement, error) {
	return gather(ctx, s.db, func(rows *sql.Rows, p *Placement) error {
		var createdAt int64
		err := rows.Scan(&p.ID, &p.Node, &p.Team, &p.State, &createdAt, (*[]byte)(&p.Details), (*[]byte)(&p.Save))
		p.CreatedAt = time.Unix(0, createdAt).UTC()
		return err
	}, `SELECT s.id, COALESCE(s.node, ''), s.team, s.state, s.created_at, s.details, s.save FROM `+from, args...)
}

// Placement returns one sandbox's row, or nil if there is none.
func (s *Store) Placement(ctx context.Context, id string) (*Placement, error) {
	found, err := s.placements(ctx, `sandboxes s WHERE id = $1`, id)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}

// Placements returns the rows of all teams, newest first, lost ones included.
func (s *Store) Placements(ctx context.Context) ([]Placement, error) {
	return s.placements(ctx, `sandboxes s WHERE state <> 'killed' ORDER BY created_at DESC`)
}

// Marked returns the rows that have a mark, newest first, lost ones included.
func (s *Store) Marked(ctx context.Context, mark string) ([]Placement, error) {
	return s.placements(ctx, `sandbox_marks m JOIN sandboxes s ON s.id = m.sandbox_id
		WHERE m.mark = $1 AND s.state <> 'killed' ORDER BY m.created_at DESC`, mark)
}

// Unowned returns some of the sandboxes that wait for an owner.
func (s *Store) Unowned(ctx context.Context, limit int) ([]Placement, error) {
	return s.placements(ctx, `sandboxes s WHERE node = '' LIMIT $1`, limit)
}

// OwnedBy returns the ids of a node's sandboxes.
func (s *Store) OwnedBy(ctx context.Context, node string) ([]string, error) {
	return gather(ctx, s.db, scanOne[string], `SELECT id FROM sandboxes WHERE node = $1`, node)
}

// Listing asks for a page of a team's sandboxes.
type Listing struct {
	Team string
	// Phase, if set, and all Marks must match.
	Phase string
	Marks []string
	Since time.Time
	// The page begins after this sandbox, if AfterID is set.
	AfterTime time.Time
	AfterID   string
	Ascending bool
	Limit     int
}

// List reads the page from an index, so its cost does not grow with the number of sandboxes.
func (s *Store) List(ctx context.Context, l Listing) ([]Placement, error) {
	var args arguments
	from, at, id := `sandboxes s`, `s.created_at`, `s.id`
	conditions := []string{`s.phase <> ''`, `s.team = ` + args.add(l.Team)}
	if l.Phase != "" {
		conditions = append(conditions, `s.phase = `+args.add(l.Phase))
	}
	for i, mark := range l.Marks {
		if i == 0 {
			from, at, id = `sandbox_marks m JOIN sandboxes s ON s.id = m.sandbox_id`, `m.created_at`, `m.sandbox_id`
			conditions = append(conditions, `m.mark = `+args.add(mark))
			continue
		}
		conditions = append(conditions,
			`EXISTS (SELECT 1 FROM sandbox_marks o WHERE o.mark = `+args.add(mark)+` AND o.created_at = s.created_at AND o.sandbox_id = s.id)`)
	}
	if !l.Since.IsZero() {
		conditions = append(conditions, at+` >= `+args.add(l.Since.UnixNano()))
	}
	beyond, order := "<", "DESC"
	if l.Ascending {
		beyond, order = ">", "ASC"
	}
	if l.AfterID != "" {
		conditions = append(conditions, fmt.Sprintf(`(%s, %s) %s (%s, %s)`, at, id, beyond, args.add(l.AfterTime.UnixNano()), args.add(l.AfterID)))
	}
	return s.placements(ctx, fmt.Sprintf(`%s WHERE %s ORDER BY %s %s, %s %s LIMIT %d`,
		from, strings.Join(conditions, " AND "), at, order, id, order, l.Limit), args...)
}

// arguments numbers the values of a query as it is built.
type arguments []any

func (a *arguments) add(value any) (placeholder string) {
	*a = append(*a, value)
	return fmt.Sprintf("$%d", len(*a))
}
