# Prints matching lines as `git grep -n` does. Its input is a pattern and then the files, each ended
# by a NUL. It decodes a file as `view` does, and needs no module: some systems ship Perl bare.
my ($context, $fold, $room, $largest) = @ARGV;
$/ = "\0";
chomp(my $pattern = <STDIN>);
utf8::decode($pattern);
my $regex = eval { $fold ? qr/$pattern/mui : qr/$pattern/mu } or do {
    print "The pattern is not in the Perl syntax of grep: ", $@ =~ s/ at -e line.*//sr;
    exit 2;
};
# One look at a whole file rules most out, unless the pattern could tell that from a single line.
my $needs_lines = $pattern =~ /\\[AzZG]|\(\?(?:<?!|>|\^|\w*-)|\(\*|[*+?}]\+/;
my ($printed, $more_lines, $more_files) = (0, 0, 0);

sub text_of {
    my ($data) = @_;
    if ($data =~ s/\A(\xff\xfe|\xfe\xff)//) {
        my $text = pack "U*", unpack $1 eq "\xff\xfe" ? "v*" : "n*", $data;
        $text =~ s/([\x{d800}-\x{dbff}])([\x{dc00}-\x{dfff}])/
            chr(0x10000 + (ord($1) - 0xd800 << 10) + ord($2) - 0xdc00)/ge;
        return $text;
    }
    $data =~ s/\A\xef\xbb\xbf//;
    utf8::decode($data);    # What is not UTF-8 stays as it is, which is Latin-1.
    return $data;
}

# A long line is cut to the part around its match.
sub excerpt {
    my ($line) = @_;
    if (length $line > 400) {
        my $from = $line =~ $regex && $-[0] > 200 ? $-[0] - 200 : 0;
        $line = ($from ? "[...]" : "") . substr($line, $from, 400)
            . (length $line > $from + 400 ? "[...]" : "");
    }
    utf8::encode($line);
    return $line;
}

while (my $path = <STDIN>) {
    chomp $path;
    open my $file, "<", $path or print("[Cannot read $path: $!]\n"), next;
    my $size = -s $file || 0;
    read $file, my $data, $size > $largest ? 8000 : $size;
    my $text = text_of($data);
    next if index($text, "\0") >= 0;
    print("[$path is too large to search. Use `bash`.]\n"), next if $size > $largest;
    $text =~ s/\r(?=\n|\z)//g if index($text, "\r") >= 0;
    next unless $needs_lines || $text =~ $regex;
    my @lines = split /\n/, $text, -1;
    pop @lines if @lines && $lines[-1] eq "";
    my @hits = grep { $lines[$_] =~ $regex } 0 .. $#lines;
    my %is_hit = map { $_ => 1 } @hits;
    my ($next, $left) = (0, 0);
    for my $hit (@hits) {
        $left++, next if $room <= 0 && $hit >= $next;
        my $from = $hit - $context > $next ? $hit - $context : $next;
        my $to = $hit + $context < $#lines ? $hit + $context : $#lines;
        print "--\n" if $context && $printed++ && ($from > $next || !$next);
        for my $at ($from .. $to) {
            my $mark = $is_hit{$at} ? ":" : "-";
            my $row = $path . $mark . ($at + 1) . $mark . excerpt($lines[$at]) . "\n";
            $room -= length $row;
            print $row;
        }
        $next = $to + 1;
    }
    $more_lines += $left, $more_files++ if $left;
}
print "[$more_lines more lines match, in $more_files files. Narrow the search.]\n" if $more_lines;
