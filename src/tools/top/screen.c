#include "tools/top/screen.h"

#include "tools/output/print.h"
#include "tools/output/render.h"
#include "tools/output/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

/* Escapes that switch to the alternate screen with no cursor and no wrapping, and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"

static struct {
    struct termios saved;
    bool has_keys;
    volatile sig_atomic_t is_open, wants_to_stop;
    sigset_t waiting_mask;
    char typed[64]; /* read, and not yet returned */
} screen;

static void enter(void)
{
    screen.has_keys = tcgetattr(STDIN_FILENO, &screen.saved) == 0;
    struct termios raw = screen.saved;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    screen.is_open = true;
    if (screen.has_keys)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    terminal_write(STDOUT_FILENO, ENTER);
}

void screen_close(void)
{
    if (!screen.is_open)
        return;
    terminal_write(STDOUT_FILENO, LEAVE);
    if (screen.has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen.saved);
    screen.is_open = false;
}

static void on_signal(int number)
{
    screen.wants_to_stop |= number == SIGTSTP;
}

/* The signals that call for drawing again are blocked except while it waits for a key, so that none
 * is missed. */
void screen_open(void)
{
    static const int signals[] = {SIGWINCH, SIGTSTP, SIGCONT};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
        sigaddset(&blocked, signals[i]);
    }
    sigprocmask(SIG_BLOCK, &blocked, &screen.waiting_mask);
    signals_on_ending(screen_close);
    enter();
}

static void suspend(void)
{
    screen.wants_to_stop = false;
    screen_close();
    raise(SIGSTOP);
    /* After `bg` this stops it again, until `fg`. */
    tcdrain(STDOUT_FILENO);
    enter();
}

void screen_show(const struct text *text, const char *footer)
{
    struct terminal_size size = terminal_size(STDOUT_FILENO);
    AUTO_FREE struct buffer shown = {0}, out = {0};
    render_text(&shown, text, size.columns, terminal_takes_colour(STDOUT_FILENO));
    char *rest = (char *)buffer_string(&shown);
    for (size_t row = 1; row < size.rows; row++)
        buffer_printf(&out, "\033[%zuH\033[K%s", row, rest ? strsep(&rest, "\n") : "");
    buffer_printf(&out, "\033[%zuH\033[K%.*s", size.rows, (int)size.columns, footer);
    terminal_write(STDOUT_FILENO, buffer_string(&out));
}

/* What follows ESC [ or ESC O. */
static int key_named(const char *sequence)
{
    static const struct {
        const char *sequence;
        int key;
    } keys[] = {{"A", KEY_UP},   {"B", KEY_DOWN},  {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN},
                {"H", KEY_HOME}, {"1~", KEY_HOME}, {"F", KEY_END},      {"4~", KEY_END}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (starts_with(sequence, keys[i].sequence))
            return keys[i].key;
    return KEY_NONE;
}

static int take_key(void)
{
    char *typed = screen.typed;
    int key = (unsigned char)*typed;
    size_t size = 1;
    if (key == '\033' && (typed[1] == '[' || typed[1] == 'O')) {
        key = key_named(typed + 2);
        size = min_u64(3 + strspn(typed + 2, "0123456789;"), strlen(typed));
    }
    memmove(typed, typed + size, strlen(typed + size) + 1);
    return key;
}

int screen_next_key(uint64_t timeout_us)
{
    struct pollfd input = {.fd = screen.has_keys ? STDIN_FILENO : -1, .events = POLLIN};
    struct timespec timeout = {(time_t)(timeout_us / 1000000), (long)(timeout_us % 1000000 * 1000)};
    if (!*screen.typed && ppoll(&input, 1, &timeout, &screen.waiting_mask) > 0) {
        ssize_t size = read(STDIN_FILENO, screen.typed, sizeof screen.typed - 1);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            return KEY_HANGUP;
        screen.typed[size > 0 ? size : 0] = '\0';
    }
    if (screen.wants_to_stop)
        suspend();
    return *screen.typed ? take_key() : KEY_NONE;
}
