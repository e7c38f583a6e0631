C     FORTRAN 77 features that are hard to port: inconsistent COMMON
C     layouts, EQUIVALENCE, SAVE, assumed sizes and alternate returns.
      PROGRAM MAIN
      DOUBLE PRECISION ALL, WORK(40), RESID
      INTEGER STEPS
      REAL ROOT_MEAN
      COMPLEX*16 TWIST, Z
      COMMON /GRID/ ALL(60), KOUNTS(2)
      COMMON TOTAL
      READ (*, *) STEPS
      DO 10 I = 1, 60
         ALL(I) = MOD(I * 37, 61) / 7D0
   10 CONTINUE
      DO 20 I = 1, 40
         WORK(I) = I
   20 CONTINUE
      Z = (1D0, 0.5D0)
      DO 30 I = 1, STEPS
         CALL SWEEP(I, WORK, RESID, *30)
         TOTAL = TOTAL + ROOT_MEAN(REAL(RESID), 'long')
         Z = TWIST(Z)
   30 CONTINUE
      WRITE (*, *) 'total', TOTAL, KOUNTS(1), Z
      WRITE (*, '(F20.12)') RESID
      END

      BLOCK DATA
      DOUBLE PRECISION OMEGA
      COMMON /TUNING/ OMEGA
      DATA OMEGA /0.25D0/
      END

      SUBROUTINE SWEEP(ISTEP, WORK, RESID, *)
      DOUBLE PRECISION WORK(*), RESID
      CALL RELAX(ISTEP, RESID)
      CALL MIX(4, 3, WORK, 5, WORK(21))
      CALL TICK(ISTEP)
      IF (ISTEP .EQ. 3) RETURN 1
      END

      SUBROUTINE RELAX(ISTEP, RESID)
      DOUBLE PRECISION U, V, OMEGA, RESID, CORNER
      COMMON /GRID/ U(0:5, -1:3), V(6, 5), NCALLS, LAST
      COMMON /TUNING/ OMEGA
      EQUIVALENCE (CORNER, U(0, -1))
      NCALLS = NCALLS + 1
      RESID = CORNER
      IF (ISTEP .EQ. 2) RETURN
      DO 20 J = 0, 2
         DO 10 I = 1, 4
            V(I, J + 2) = OMEGA * (U(I - 1, J) + U(I, J + 1)) + ISTEP
            RESID = RESID + V(I, J + 2)
   10    CONTINUE
   20 CONTINUE
      LAST = ISTEP
      END

      SUBROUTINE MIX(M, N, A, LDA, B)
      DOUBLE PRECISION A(LDA, *), B(*)
      DO 20 J = 1, N
         DO 10 I = 1, M
            A(I, J) = A(I, J) / 2 + B(I) * J
   10    CONTINUE
         B(J + 4) = A(1, J)
   20 CONTINUE
      END

      SUBROUTINE TICK(ISTEP)
      COMMON TOTAL
      SAVE NTICKS
      DATA NTICKS /100/
      NTICKS = NTICKS + ISTEP
      TOTAL = TOTAL + NTICKS
      END

      REAL FUNCTION ROOT_MEAN(X, KIND)
      CHARACTER*(*) KIND
      ROOT_MEAN = SQRT(ABS(X)) / LEN(KIND) + EXP(-X / 99) * 0.3
      IF (KIND .EQ. 'short') ROOT_MEAN = SIGN(1.0, X)
      END

      COMPLEX*16 FUNCTION TWIST(Z)
      COMPLEX*16 Z
      TWIST = Z * Z / (Z + (0.3D0, 0.1D0))
      END
