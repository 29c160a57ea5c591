// Has the kernel's driver send frames through the card, and read the card's count of them after each.
// That register clears when it is read, so the driver's sum falls short if anyone else reads it.
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>

static struct { struct ethtool_stats head; unsigned long long values[256]; } statistics = {{ETHTOOL_GSTATS}};

static unsigned long long frames_sent(int socket) {
    struct ifreq request = {.ifr_name = "eth0", .ifr_data = (void *)&statistics};
    return ioctl(socket, SIOCETHTOOL, &request) ? -1 : statistics.values[1];
}

// The driver reads the count with interrupts off, where no sample lands, but these registers with them on.
static void ask_for_speed(int socket) {
    struct ethtool_cmd settings = {ETHTOOL_GSET};
    struct ifreq request = {.ifr_name = "eth0", .ifr_data = (void *)&settings};
    ioctl(socket, SIOCETHTOOL, &request);
}

int main(void) {
    int raw = socket(AF_PACKET, SOCK_RAW, 0);
    struct sockaddr_ll card = {.sll_family = AF_PACKET, .sll_ifindex = if_nametoindex("eth0")};
    // It is for an address that nobody has, with the type for local experiments.
    unsigned char frame[60] = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5};
    unsigned long long before = frames_sent(raw), sent = 0;
    while (clock() < 3 * CLOCKS_PER_SEC) {
        sent += sendto(raw, frame, sizeof frame, 0, (void *)&card, sizeof card) > 0;
        frames_sent(raw);
        for (int round = 0; round < 10; round++) ask_for_speed(raw);
    }
    fprintf(stderr, "sent %s, lost %lld\n", sent > 100 ? "many" : "few", sent - (frames_sent(raw) - before));
}
