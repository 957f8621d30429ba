/* Gathers every __shared__ variable in one range, which the stand-in fills with NaN. */
SECTIONS
{
    .standin_shared (NOLOAD) :
    {
        HIDDEN(standin_shared_start = .);
        *(.bss.*standin_shared*)
        HIDDEN(standin_shared_end = .);
    }
}
INSERT BEFORE .bss;
